# Compiles a folder's files in batches. Parsing and instantiating Eigen and the standard library
# takes much of each file's time, and is then done once a batch. File-local names must differ within
# a folder.

# Larger batches save little more, and leave processors idle at the end of a build.
set(files_in_batch 16)

function(maskopt_unity target)
  if(NOT TARGET ${target})
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header, which should have no unnamed namespace.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "^/.*\\.cpp$")
  foreach(source IN LISTS sources)
    # Highway includes such a file again for each instruction set.
    file(STRINGS ${source} includes_itself REGEX "hwy/foreach_target")
    if(includes_itself)
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME family)
    # The subcommands give the same names to their like parts.
    if(source MATCHES "/cli/src/(verify_)?(balance|block|transport|plan|mask|stats|demo)[^/]*$")
      set(family ${CMAKE_MATCH_2})
    endif()
    math(EXPR count_${family} "${count_${family}} + 1")
    math(EXPR batch "(${count_${family}} - 1) / ${files_in_batch}")
    set_source_files_properties(${source} TARGET_DIRECTORY ${target}
                                PROPERTIES UNITY_GROUP ${family}_${batch})
  endforeach()
endfunction()

foreach(target IN ITEMS maskopt_linalg maskopt_solvers maskopt_io maskopt_cli
                        maskopt_python maskopt_gpu_host graph_test linalg_test solvers_test)
  maskopt_unity(${target})
endforeach()
