# docs/installing.md has the command. Leave a part out with, for example, --without verbs.
%bcond_without libfabric
%bcond_without manual
%bcond_without verbs
# RHEL 8's liburing is too old.
%if 0%{?rhel} == 8
%bcond_with uring
%else
%bcond_without uring
%endif

Name:           reltap
Version:        1.2.0
Release:        1%{?dist}
Summary:        Memory-release monitor and function hooks for Linux processes
License:        MIT
Source0:        reltap-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  cmake >= 3.18
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(libffi)
%{?with_libfabric:BuildRequires: pkgconfig(libfabric) >= 1.13}
%{?with_manual:BuildRequires: scdoc}
%{?with_uring:BuildRequires: pkgconfig(liburing) >= 2.2}
%{?with_verbs:BuildRequires: pkgconfig(libibverbs)}
Requires:       reltap-libs%{?_isa} = %{version}-%{release}

# Plugins are loaded by their path, and nothing links them.
%global __provides_exclude_from ^%{_libdir}/reltap/

%description
reltap tells a process's libraries that memory is about to go away, so that
their caches of pinned memory stay correct. This package has patch-audit, which
runs programs under reltap and shows who has hooked what.

%package libs
Summary:        The reltap library and its plugins
# Loaded by the first signature hook.
Requires:       libffi%{?_isa}

%description libs
The library, its plugins, and what loads them into a program.

%package devel
Summary:        Headers and API manual of reltap
Requires:       reltap-libs%{?_isa} = %{version}-%{release}

%description devel
What is needed to build a plugin, or a program that embeds reltap.

# Each of these libraries is a package of its own, so that only its users need a device's library.
# Arguments: the name, and what it is.
%define part_packages() \
%package %1 \
Summary:        %2 \
Requires:       reltap-libs%{?_isa} = %{version}-%{release} \
%description %1 \
%2. \
It is the library libreltap-%1. \
%package %1-devel \
Summary:        Development files of libreltap-%1 \
Requires:       reltap-%1%{?_isa} = %{version}-%{release} \
Requires:       reltap-devel%{?_isa} = %{version}-%{release} \
%{?3:Requires:  reltap-%3-devel%{?_isa} = %{version}-%{release}} \
%description %1-devel \
What is needed to link libreltap-%1. \
%files %1 \
%{_libdir}/libreltap-%1.so.1* \
%files %1-devel \
%{_libdir}/libreltap-%1.so \
%{_libdir}/cmake/reltap/reltap-%1-targets*.cmake \
%{_libdir}/pkgconfig/reltap-%1.pc \
%{nil}

%part_packages transport %{quote:Messaging over shared memory and libfabric} %{?with_libfabric:ofi}
%if %{with libfabric}
%part_packages ofi %{quote:The libfabric registrar for reltap's cache}
%endif
%if %{with uring}
%part_packages uring %{quote:The io_uring registrar for reltap's cache}
%endif
%if %{with verbs}
%part_packages verbs %{quote:The RDMA verbs registrar for reltap's cache}
%endif

%prep
%setup -q

%build
%{?set_build_flags}
cmake -B build -G "Unix Makefiles" -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=%{_prefix} \
    -DCMAKE_INSTALL_LIBDIR=%{_lib} -DRELTAP_TESTS=OFF \
    -DRELTAP_WITH_TOOLS=ON -DRELTAP_WITH_ATTACH=ON \
    -DRELTAP_WITH_LIBFABRIC=%{with libfabric} -DRELTAP_WITH_OFI=%{with libfabric} \
    -DRELTAP_WITH_MANUAL=%{with manual} \
    -DRELTAP_WITH_URING=%{with uring} -DRELTAP_WITH_VERBS=%{with verbs}
%make_build -C build

%install
DESTDIR=%{buildroot} cmake --install build
chmod 755 $(find %{buildroot}%{_libdir} -name '*.so*' -type f)

%check
%{buildroot}%{_bindir}/patch-audit run --plugin stats -- true

%files
%{_bindir}/patch-audit
%{_datadir}/bash-completion/
%doc %{_datadir}/doc/reltap/
%{?with_manual:%{_mandir}/man[17]/*}

%files libs
%license LICENSE
%{_libdir}/libreltap.so.1*
%{_libdir}/libreltap-attach.so
%{_libdir}/libreltap-preload.so
%{_libdir}/libreltap-shim.so.1
%{_libdir}/libreltap-startup.so
%{_libdir}/reltap/

%files devel
%{_includedir}/reltap/
%{_libdir}/libreltap.a
%{_libdir}/libreltap.so
%dir %{_libdir}/cmake/reltap
%{_libdir}/cmake/reltap/reltap-config*.cmake
%{_libdir}/cmake/reltap/reltap-targets*.cmake
%{_libdir}/pkgconfig/reltap.pc
%{_libdir}/pkgconfig/reltap-plugin.pc
%{_libdir}/pkgconfig/reltap-static.pc
%{?with_manual:%{_mandir}/man3/*}
