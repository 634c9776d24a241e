"""What the operating system gives us: paths, files, processes, threads and the kernel's constants."""
