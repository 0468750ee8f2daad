"""The C++ kernels, and the library built from them if the install had a compiler."""
