nanobind_add_module(_arena NOMINSIZE module.cpp branching.cpp greedy.cpp search.cpp skyline.cpp)
target_compile_options(_arena PRIVATE -Wall -Wextra)
install(TARGETS _arena LIBRARY DESTINATION plait)
