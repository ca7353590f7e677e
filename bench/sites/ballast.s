# Makes a library as large as a deep-learning framework's: a million functions with long C++ names,
# in half a gigabyte.
.macro function
.type _ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm\@EEEEviT0_T1_, @function
.size _ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm\@EEEEviT0_T1_, 384
_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm\@EEEEviT0_T1_:
.skip 384
.endm

.text
.rept 1000000
function
.endr

.section .note.GNU-stack, "", @progbits
