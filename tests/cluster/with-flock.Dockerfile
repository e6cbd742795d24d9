FROM localhost/components:1
COPY --from=localhost/flockinit:latest /flockinit /usr/bin/flock
