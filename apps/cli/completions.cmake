# The program prints its own completion scripts, which are installed where each shell looks.
set(scripts ${CMAKE_CURRENT_BINARY_DIR}/completions)
file(MAKE_DIRECTORY ${scripts})
add_custom_command(TARGET maskopt_cli POST_BUILD WORKING_DIRECTORY ${scripts}
  COMMAND maskopt_cli completion bash > maskopt
  COMMAND maskopt_cli completion fish > maskopt.fish
  COMMAND maskopt_cli completion zsh > _maskopt)

set(share ${CMAKE_INSTALL_DATAROOTDIR})
install(FILES ${scripts}/maskopt DESTINATION ${share}/bash-completion/completions COMPONENT runtime)
install(FILES ${scripts}/maskopt.fish DESTINATION ${share}/fish/vendor_completions.d
        COMPONENT runtime)
# Below /usr, Debian's zsh looks in a folder of its own. The prefix is known only when installing.
install(CODE [[
  set(zsh_folder site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES "/usr$" AND EXISTS /etc/debian_version)
    set(zsh_folder vendor-completions)
  endif()
]] COMPONENT runtime)
install(FILES ${scripts}/_maskopt DESTINATION "${share}/zsh/\${zsh_folder}" COMPONENT runtime)
