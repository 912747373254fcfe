add_library(maskopt_test_main STATIC main.cpp)
target_link_libraries(maskopt_test_main PUBLIC doctest::doctest)
# Under Clang, doctest includes <ciso646>, which warns that it is no longer standard.
target_compile_options(maskopt_test_main PUBLIC -Wno-cpp)

# One program for each library, from every *_test.cpp in the folder of that name. Optimising
# the tests fully would take longer than it saves them.
foreach(library IN ITEMS graph linalg solvers)
  file(GLOB sources CONFIGURE_DEPENDS ${library}/*_test.cpp)
  add_executable(${library}_test ${sources})
  target_link_libraries(${library}_test PRIVATE maskopt::${library} maskopt_test_main)
  maskopt_warnings(${library}_test)
  target_compile_options(${library}_test PRIVATE $<$<CONFIG:Release>:-O1>)
  add_test(NAME ${library} COMMAND ${library}_test)
endforeach()
target_link_libraries(linalg_test PRIVATE hwy::hwy)
target_compile_definitions(linalg_test PRIVATE HWY_BROKEN_EMU128=1)

file(GLOB sources CONFIGURE_DEPENDS gpu/*_test.cpp)
add_executable(gpu_test ${sources})
target_link_libraries(gpu_test PRIVATE maskopt::solvers maskopt_gpu_trials maskopt_gpu_on_host
                      maskopt_test_main)
maskopt_warnings(gpu_test)
add_test(NAME gpu COMMAND gpu_test)
