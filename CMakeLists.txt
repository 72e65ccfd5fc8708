cmake_minimum_required(VERSION 3.20)
project(plait LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

add_subdirectory(csrc)
add_subdirectory(csrc/prover)

nanobind_add_module(_core NOMINSIZE
  csrc/python/driver.cpp csrc/python/engine.cpp csrc/python/memory.cpp csrc/python/module.cpp
  csrc/python/programs.cpp csrc/python/shortcut.cpp)
target_link_libraries(_core PRIVATE plait_core Python::NumPy)
install(TARGETS _core LIBRARY DESTINATION plait)
