cmake_minimum_required(VERSION 3.20)
project(plait_native_tests LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
add_compile_options(-O1 -g1 -fsanitize=${SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=${SANITIZE})
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-tsan)  # about the doorbell's fence, which orders no data
endif()
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
add_subdirectory(../../csrc core)

add_executable(stress stress.cpp one_address.cpp)
target_link_libraries(stress PRIVATE plait_core)
target_link_options(stress PRIVATE -Wl,--wrap=mmap,--wrap=munmap,--wrap=mremap)
