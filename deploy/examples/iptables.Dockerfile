# A base image for kube-proxy, with the tools of Kubernetes' own iptables image and no shell.
# That image picks a back end when it starts. This one has both, and BACK_END picks the one behind the plain names.
# It must be the one that the node uses: nft, unless `iptables --version` says legacy there.
ARG BASE=docker.io/library/debian:stable
FROM ${BASE} AS build
ARG BACK_END=nft
RUN apt-get update && apt-get install -y --no-install-recommends conntrack ebtables ipset iptables kmod netbase nftables
RUN for tool in iptables ip6tables ebtables; do update-alternatives --set $tool /usr/sbin/$tool-$BACK_END || exit; done
COPY --from=localhost/flockinit-export /flockinit /flockinit-export /
RUN ["/flockinit-export", "/out", "--package", "conntrack,ebtables,ipset,iptables,kmod,nftables"]

FROM scratch
COPY --from=build /out /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENTRYPOINT ["/flockinit", "--no-lock", "--search-path"]
