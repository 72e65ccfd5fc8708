# The core knows nothing of Python, so that the sanitizers can test it on its own.
add_library(plait_core STATIC
  core/collective/binding.cpp core/collective/bounce_buffer.cpp core/collective/call.cpp
  core/collective/executor.cpp core/collective/mover.cpp core/collective/program.cpp
  core/engine/engine.cpp core/engine/health.cpp core/engine/process.cpp core/engine/service.cpp
  core/memory/forks.cpp core/memory/heap.cpp core/memory/segment.cpp core/memory/strided.cpp
  core/memory/type_map.cpp
  core/os/mapping.cpp core/os/thread_pool.cpp
  core/p2p/matcher.cpp
  core/transport/link.cpp core/transport/router.cpp core/transport/shm_pipe.cpp
  core/transport/framed_transport.cpp core/transport/socket_watch.cpp
  core/transport/striped_pipe.cpp core/transport/tcp.cpp core/transport/tcp_pipe.cpp
  core/transport/striping_policy.cpp core/transport/tls.cpp
  core/transport/fabric.cpp core/transport/fabric_pipe.cpp core/transport/ofi.cpp
  kernels/dispatch.cpp kernels/scalar.cpp)
set_source_files_properties(kernels/scalar.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
find_package(Threads REQUIRED)
target_link_libraries(plait_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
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
  add_kernels(avx512 -mavx512bw -mf16c -mprfchw)
endif()
