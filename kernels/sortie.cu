// Every kernel, as one module.
#include "bitmap.cu"
#include "concat.cu"
#include "gather.cu"
#include "keys.cu"
#include "prefix_sum.cu"
#include "radix_sort.cu"
#include "segmented_sort.cu"
#include "threshold.cu"
