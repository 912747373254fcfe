# Renames an archive's copies of Eigen's inline functions. Run with -P, given ARCHIVE, NM and OBJCOPY.
#
# Eigen's allocator depends on the compiler's flags, and the linker keeps one function of each name.
# Under its usual name, a copy from a program built with -march=native would allocate what this
# library then frees in another way.
cmake_minimum_required(VERSION 4.4)

execute_process(COMMAND ${NM} --portability ${ARCHIVE} OUTPUT_VARIABLE table
                COMMAND_ERROR_IS_FATAL ANY)
# Weak and unique symbols, and the names of the groups in which the linker takes or drops them.
string(REGEX MATCHALL "\n_Z[A-Za-z0-9_]*5Eigen[A-Za-z0-9_]* [WVun] " symbols "${table}")
list(FILTER symbols EXCLUDE REGEX "^\n_ZNK?7maskopt")
list(REMOVE_DUPLICATES symbols)
if(symbols)
  list(TRANSFORM symbols REPLACE "\n([^ ]+) . " "\\1 \\1.maskopt\n")
  file(WRITE ${ARCHIVE}.names ${symbols})
  execute_process(COMMAND ${OBJCOPY} --redefine-syms=${ARCHIVE}.names ${ARCHIVE}
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
