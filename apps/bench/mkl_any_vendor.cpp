// MKL keeps its AVX2 and AVX-512 sparse kernels for Intel's processors, and elsewhere runs generic
// ones at half the speed. Loaded before MKL, this lets it choose by instruction set alone.
extern "C" int mkl_serv_intel_cpu_true() { return 1; }
