# Users' operators link against it, so it is a plain shared library, installed beside its headers.
add_library(plait_aclnn SHARED elements.cpp handles.cpp runtime.cpp)
target_include_directories(plait_aclnn PRIVATE ../../src/plait/testkit/aclnn/include)
target_compile_options(plait_aclnn PRIVATE -Wall -Wextra)
install(TARGETS plait_aclnn LIBRARY DESTINATION plait/testkit/aclnn)
