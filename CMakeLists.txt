cmake_minimum_required(VERSION 3.20)
project(symfuse VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES CXX)

add_library(symfuse MODULE
  passes/defaults.cpp
  passes/dialect.cpp
  passes/mlir_api.cpp
  passes/plugin.cpp
  passes/registration.cpp
  passes/symbols.cpp
  passes/transport.cpp
  passes/weights.cpp
  passes/worker.cpp
)
set_target_properties(symfuse PROPERTIES
  CXX_STANDARD 17
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
)
target_compile_definitions(symfuse PRIVATE SYMFUSE_VERSION="${PROJECT_VERSION}")
target_compile_options(symfuse PRIVATE -Wall -Wextra)
target_link_libraries(symfuse PRIVATE ${CMAKE_DL_LIBS})
# MLIR's registries keep pointers into the plugin until the process ends, so it is never unloaded.
target_link_options(symfuse PRIVATE LINKER:-z,defs LINKER:-z,nodelete)

# Runs a module's CPU kernels under torch.compile. It finds OpenMP at run time, in PyTorch.
add_library(symfuse_launcher MODULE launcher/launcher.cpp)
set_target_properties(symfuse_launcher PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
target_compile_options(symfuse_launcher PRIVATE -Wall -Wextra)
install(TARGETS symfuse symfuse_launcher DESTINATION symfuse.libs)

if(SKBUILD_STATE STREQUAL "editable")
  # Python files and the dialect are read from the checkout, so only a change to the C++ needs a new install.
  target_compile_definitions(symfuse PRIVATE
    SYMFUSE_CHECKOUT_IRDL="${PROJECT_SOURCE_DIR}/dialects/sgraph.irdl.mlir")
  file(WRITE ${PROJECT_BINARY_DIR}/symfuse.pth "${PROJECT_SOURCE_DIR}/python\n")
  install(FILES ${PROJECT_BINARY_DIR}/symfuse.pth DESTINATION .)
else()
  install(FILES dialects/sgraph.irdl.mlir DESTINATION symfuse.libs)
  install(DIRECTORY benchmarks/workloads/ DESTINATION symfuse/bench/default_workloads PATTERN __pycache__ EXCLUDE)
endif()
