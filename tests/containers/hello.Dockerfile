# A program that is linked against musl.
FROM localhost/debian AS build
COPY --from=localhost/flockinit-export /flockinit /flockinit-export /
COPY hello /usr/local/bin/
RUN ["/flockinit-export", "/out", "/usr/local/bin/hello"]

FROM scratch
COPY --from=build /out /
USER nobody
ENTRYPOINT ["/flockinit", "--no-lock", "/usr/local/bin/hello"]
