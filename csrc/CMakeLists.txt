# The core knows nothing of Python, so that the sanitizers can test it on its own.
add_library(plait_core STATIC
  core/crew.cpp core/engine.cpp core/executor.cpp core/forks.cpp core/heap.cpp core/link.cpp
  core/links.cpp core/messenger.cpp core/mover.cpp core/process.cpp core/program.cpp
  core/segment.cpp core/service.cpp core/shared_pipe.cpp core/tcp.cpp kernels/dispatch.cpp)
find_package(Threads REQUIRED)
target_link_libraries(plait_core PUBLIC Threads::Threads)
target_include_directories(plait_core PUBLIC .)
target_compile_options(plait_core PUBLIC -Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC would copy and clear a few bytes with `rep`, which takes longer to start than a call does.
  target_compile_options(plait_core PUBLIC -mstringop-strategy=libcall)
endif()

# No fused multiply-add: every CPU must give the same bits.
function(add_kernels isa)
  add_library(kernels_${isa} OBJECT kernels/reduce.cpp)
  target_include_directories(kernels_${isa} PRIVATE .)
  target_compile_definitions(kernels_${isa} PRIVATE PLAIT_KERNELS=${isa}_kernels)
  target_compile_options(kernels_${isa} PRIVATE -ffp-contract=off ${ARGN})
  target_sources(plait_core PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mf16c -mprfchw)
endif()
