nanobind_add_module(_prover NOMINSIZE module.cpp walk.cpp memory.cpp values.cpp timeline.cpp)
target_compile_options(_prover PRIVATE -Wall -Wextra)
install(TARGETS _prover LIBRARY DESTINATION plait)
