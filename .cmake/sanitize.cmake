# Instruments every target for `./run sanitize`, which uses Clang. Compiling takes most of that
# command's time, so code that does little work is not optimised.
if(MASKOPT_SANITIZE STREQUAL address)
  # What the checks left out would find, the address sanitizer finds too, or the program crashes.
  set(checks -fsanitize=address,undefined -fno-sanitize=function,null,object-size,vptr)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
else()
  set(checks -fsanitize=${MASKOPT_SANITIZE})
endif()
set(hot "$<IN_LIST:$<TARGET_PROPERTY:NAME>,maskopt_lemon;maskopt_graph;maskopt_linalg;\
maskopt_solvers;maskopt_io;maskopt_gpu_emulated>")
add_compile_options(${checks} -fno-sanitize-recover=all -g1 "$<IF:${hot},-O1,-O0>")
# These two would double the time that Eigen's and Highway's inlined code takes to compile.
add_compile_options("$<$<IN_LIST:$<TARGET_PROPERTY:NAME>,maskopt_linalg;maskopt_solvers>:\
-fno-sanitize=alignment,pointer-overflow>")
# The kernels are compiled for AVX2 and for no instruction set in particular.
add_compile_definitions("HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3|HWY_AVX3_DL)")

add_link_options(${checks})
if(MASKOPT_PYTHON)
  # Python is not instrumented, so the runtime is a shared library that it can load first.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
                  OUTPUT_VARIABLE runtime_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_link_options(-shared-libsan LINKER:-rpath,${runtime_folder})
endif()
