maskopt_sources(sources)
nanobind_add_module(maskopt_python NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(maskopt_python PROPERTIES OUTPUT_NAME _core)
target_compile_definitions(maskopt_python PRIVATE MASKOPT_VERSION="${PROJECT_VERSION}")
target_link_libraries(maskopt_python PRIVATE maskopt::solvers)
maskopt_warnings(maskopt_python)
# Hidden, so that it never mixes with the C++ library of another extension.
maskopt_carry_runtime(maskopt_python LINKER:--exclude-libs,ALL)

# The prefix of this component is a site-packages folder, so a plain install leaves it out.
install(TARGETS maskopt_python LIBRARY DESTINATION maskopt COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  include(wheel.cmake)
else()
  install(DIRECTORY maskopt DESTINATION . COMPONENT python EXCLUDE_FROM_ALL
          PATTERN __pycache__ EXCLUDE)
endif()

include(cuda/extension.cmake)
