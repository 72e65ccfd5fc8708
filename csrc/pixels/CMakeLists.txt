nanobind_add_module(_pixels NOMINSIZE
  module.cpp affine.cpp colours.cpp jpeg.cpp loops.cpp resample.cpp tables.cpp taps.cpp)
target_link_libraries(_pixels PRIVATE ${CMAKE_DL_LIBS})
# No fused multiply-add: every CPU must give the same bits. Nothing reads the floating-point
# flags, and minding them would keep loops with a choice from being vectorised.
target_compile_options(_pixels PRIVATE -Wall -Wextra -ffp-contract=off -fno-trapping-math)
install(TARGETS _pixels LIBRARY DESTINATION plait)
