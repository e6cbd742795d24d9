FROM localhost/debian AS build
COPY --from=localhost/flockinit-export /flockinit /flockinit-export /
RUN mkdir /srv/app && echo "the builder's work" >/srv/app/index
RUN --mount=type=secret,id=token --mount=type=secret,id=token,target=/srv/app/.npmrc ["/flockinit-export", "/out", "/run", "/srv"]

FROM scratch
COPY --from=build /out /
