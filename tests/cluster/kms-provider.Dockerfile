FROM scratch
COPY kms-provider /usr/local/bin/
