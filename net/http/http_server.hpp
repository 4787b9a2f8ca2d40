#pragma once

#include <functional>
#include <memory>

#include "core/config/nodes.hpp"

namespace troupe::net {

class Reactor;

struct Page {
  unsigned status = 200;
  std::string text;
};

/// Answers GET and HEAD with plain text, one request for each connection, on a thread of its own.
class HttpServer {
 public:
  /// `serve` is given the path without its query. Throws `UsageError` if it cannot listen there.
  HttpServer(const Address& address, std::function<Page(std::string_view path)> serve);
  ~HttpServer();

 private:
  std::function<Page(std::string_view)> serve_;
  std::unique_ptr<Reactor> reactor_;
};

}  // namespace troupe::net
