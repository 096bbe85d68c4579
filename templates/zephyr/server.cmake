# The image that `mcugen verify`, `run`, `bench` and `tune` build: the models and the RPC server.
cmake_minimum_required(VERSION 3.20)

include(../../mcugen.cmake)
find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})
project(mcugen_server C)
mcugen_set_up_app()

target_sources(app PRIVATE mcugen_frame.c mcugen_models.c mcugen_server.c ../port/port.c)
target_include_directories(app PRIVATE . ..)

zephyr_get(MCUGEN_TRACE SYSBUILD GLOBAL)
if(MCUGEN_TRACE)
  zephyr_compile_definitions(MCUGEN_TRACE)
endif()

# In a header, so that a new build id recompiles one file.
zephyr_get(MCUGEN_BUILD_HEADER SYSBUILD GLOBAL)
if(MCUGEN_BUILD_HEADER)
  set_source_files_properties(mcugen_server.c PROPERTIES COMPILE_OPTIONS "-include;${MCUGEN_BUILD_HEADER}")
endif()
