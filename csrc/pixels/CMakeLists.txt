nanobind_add_module(_pixels NOMINSIZE module.cpp loops.cpp resample.cpp taps.cpp)
# No fused multiply-add: every CPU must give the same bits.
target_compile_options(_pixels PRIVATE -Wall -Wextra -ffp-contract=off)
install(TARGETS _pixels LIBRARY DESTINATION plait)
