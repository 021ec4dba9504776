# llama-cpp-python forces llama.cpp's "common" library on, although nothing loads it, and it
# takes about half of the build. A plain variable hides the forced cache entry.
set(LLAMA_BUILD_COMMON OFF)
