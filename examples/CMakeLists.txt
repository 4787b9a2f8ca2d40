# The example programs. On their own they build against an installed Troupe:
#   cmake -S examples -B /tmp/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/examples
cmake_minimum_required(VERSION 3.25)
project(TroupeExamples LANGUAGES C CXX)

if(NOT TARGET Troupe::troupe)
  find_package(Troupe 0.1 REQUIRED)
endif()

add_executable(cartpole_simulator simulator/cartpole.cpp)
target_link_libraries(cartpole_simulator PRIVATE Troupe::client)

add_executable(service embedding/service.cpp)
target_link_libraries(service PRIVATE Troupe::troupe Troupe::c)

add_executable(train_from_c embedding/train_from_c.c)
target_link_libraries(train_from_c PRIVATE Troupe::c_training m)

add_executable(by_hand embedding/by_hand.cpp)
target_link_libraries(by_hand PRIVATE Troupe::troupe)

add_executable(serve_policy embedding/serve_policy.cpp)
target_link_libraries(serve_policy PRIVATE Troupe::inference)

# The same registrations can go into a plug-in for the stock command, or into a command of one's own.
add_library(walk MODULE embedding/walk_env.cpp)
target_link_libraries(walk PRIVATE Troupe::plugin)

add_executable(my_troupe embedding/my_troupe.cpp embedding/walk_env.cpp embedding/reinforce.cpp
  embedding/munchausen.cpp embedding/gated_layer.cpp)
target_link_libraries(my_troupe PRIVATE Troupe::main)
# Only a model that is written on libtorch needs it.
if(TARGET Troupe::torch)
  target_sources(my_troupe PRIVATE embedding/gated_model.cpp)
  target_link_libraries(my_troupe PRIVATE Troupe::torch)
endif()
