#pragma once

// Slow to compile, so it is precompiled for the files named asio_*.cpp, and no header of ours that
// other files include refers to it.

#include <utility>

#include <boost/asio.hpp>
#include <boost/asio/ssl.hpp>
#include <nlohmann/json.hpp>

namespace troupe::net {

namespace asio = boost::asio;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;

}  // namespace troupe::net
