target_sources(reltap PRIVATE code.c search.c plt.c site.S thunks.S)
