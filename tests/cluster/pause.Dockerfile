# Each pod's sandbox.
FROM localhost/flockinit:latest
ENTRYPOINT ["/flockinit", "--pause"]
