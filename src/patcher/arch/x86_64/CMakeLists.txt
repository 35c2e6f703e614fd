target_sources(reltap PRIVATE code.c plt.c site.S thunks.S)
