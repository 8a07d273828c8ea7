R
matmul_0a53657d0570.llvm -mcpu=x86-64-v2 -mtriple=x86_64-linux-gnu	
depth(