cmake_minimum_required(VERSION 3.20...3.28 FATAL_ERROR)

project(KidneyTumorSeg)

set(EXTENSION_CONTRIBUTORS "The KidneyTumorSeg contributors")
set(EXTENSION_DESCRIPTION "Kidneys, kidney tumors and their sizes from CT. Research software, not a medical device.")
set(EXTENSION_DEPENDS "NA")
# These need the repository's public address; see docs/slicer.md.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(KidneyTumorSeg)

# The macro takes no "../" paths, so the library and the resources are installed from here.
file(GLOB_RECURSE library_scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  KidneyTumorSegLib/*.py
  )
file(GLOB_RECURSE library_resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  KidneyTumorSegLib/*
  Resources/Icons/*
  Resources/UI/*
  )
list(FILTER library_resources EXCLUDE REGEX "\\.py$|/__pycache__/|/\\.")
slicerMacroBuildScriptedModule(
  NAME KidneyTumorSegLib
  SCRIPTS ${library_scripts}
  RESOURCES ${library_resources}
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
