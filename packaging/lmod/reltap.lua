-- Installed as PREFIX/share/modulefiles/reltap/VERSION.lua. Link to it from your own module tree,
-- since it finds PREFIX by its own place. It sets nothing that the loader or MPI reads, so loading
-- it changes no job.
whatis("Name: reltap")
whatis("Version: " .. myModuleVersion())
whatis("Description: Memory-release monitor and function hooks for Linux processes")
help([[
Adds patch-audit to PATH, and reltap to what pkg-config and CMake find. To use it in a job:

    mpirun patch-audit run --mpi -- ./solver
]])

local file = subprocess("readlink -f '" .. myFileName():gsub("'", "'\\''") .. "'")
local prefix = file:match("^(.*)/share/modulefiles/reltap/[^/]*$")
if not prefix then
    LmodError(myFileName() .. " must be a link to the file that reltap installed, and not a copy")
end

prepend_path("PATH", pathJoin(prefix, "bin"))
prepend_path("CMAKE_PREFIX_PATH", prefix)
for _, lib in ipairs({ "lib", "lib64" }) do
    if isFile(pathJoin(prefix, lib, "pkgconfig/reltap.pc")) then
        prepend_path("PKG_CONFIG_PATH", pathJoin(prefix, lib, "pkgconfig"))
    end
end
-- With no MANPATH, man looks beside PATH. Setting one would hide the system's pages.
if os.getenv("MANPATH") then
    prepend_path("MANPATH", pathJoin(prefix, "share/man"))
end
