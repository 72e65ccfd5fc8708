cmake_minimum_required(VERSION 3.20)
project(plait LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

# An install builds everything once, and most of a file's time goes to its headers.
if(SKBUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  # It alone defines NumPy's table of functions, by including the headers differently.
  set_source_files_properties(csrc/python/module.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

add_subdirectory(csrc)
add_subdirectory(csrc/system)
add_subdirectory(csrc/prover)
add_subdirectory(csrc/pixels)
add_subdirectory(csrc/arena)
add_subdirectory(csrc/aclnn_host)

nanobind_add_module(_core NOMINSIZE
  csrc/python/arrays.cpp
  csrc/python/collective.cpp
  csrc/python/collectives.cpp
  csrc/python/dtypes.cpp
  csrc/python/engine.cpp
  csrc/python/fast_call.cpp
  csrc/python/memory.cpp
  csrc/python/messages.cpp
  csrc/python/module.cpp
  csrc/python/mpi/buffers.cpp
  csrc/python/mpi/collectives.cpp
  csrc/python/mpi/context.cpp
  csrc/python/mpi/datatypes.cpp
  csrc/python/mpi/direct_call.cpp
  csrc/python/mpi/messages.cpp
  csrc/python/mpi/objects.cpp
  csrc/python/network.cpp
  csrc/python/numbers.cpp
  csrc/python/objects.cpp
  csrc/python/programs.cpp
  csrc/python/py_engine.cpp
  csrc/python/selections.cpp
  csrc/python/tensors.cpp
  csrc/python/torch_calls.cpp
  csrc/python/work.cpp)
target_link_libraries(_core PRIVATE plait_core Python::NumPy)
install(TARGETS _core LIBRARY DESTINATION plait)
if(SKBUILD)
  install(FILES src/plait_replace.pth DESTINATION .)
endif()
