#pragma once

// The build copies deploy/python into the program, so that an interpreter needs nothing of ours installed.

#include <map>
#include <string>

namespace troupe::net {

std::string python_launcher();
/// The text of each module of the package, by its name.
std::map<std::string, std::string> python_modules();

}  // namespace troupe::net
