nanobind_add_module(_prover NOMINSIZE module.cpp walk.cpp memory.cpp flow.cpp times.cpp values.cpp
                    timeline.cpp)
target_compile_options(_prover PRIVATE -Wall -Wextra)
install(TARGETS _prover LIBRARY DESTINATION plait)
