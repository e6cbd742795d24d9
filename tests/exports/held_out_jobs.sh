# shellcheck shell=bash disable=SC2154,SC2034,SC2016
# Part of scripts/test-exports: 20 packages, drawn at random from a list of 63 that had no part in the rule. They tell how
# the rule does for a package that nobody has tried. If the rule is changed for one of them, move it to the corpus.

# The known miss, with what makes it work.
ALSO_NEEDS+=([make]="--package coreutils")

job_aria2() {
  echo hello | provide /tmp/page
  serve_files
  inside /usr/bin/aria2c --dir /tmp/got --async-dns=false --interface lo http://127.0.0.1:8000/page
  grep -x hello "$scratch/root/tmp/got/page"
}

job_caddy() {
  sed 's/^:80/:8080/' "$stage/etc/caddy/Caddyfile" | provide /tmp/Caddyfile
  serve caddy /usr/bin/caddy run --config /tmp/Caddyfile
  wait_for 30 client curl --fail http://127.0.0.1:8080/
}

job_cmake() {
  printf '%s\n' 'include(CMakePrintHelpers)' 'set(WORD hello)' 'cmake_print_variables(WORD)' | provide /tmp/a.cmake
  inside /usr/bin/cmake -P /tmp/a.cmake | grep hello
}

job_coturn() {
  serve coturn /usr/bin/turnserver -c /etc/turnserver.conf --pidfile= --listening-ip 127.0.0.1
  listens 3478
  inside /usr/bin/turnutils_stunclient 127.0.0.1 | grep 'reflexive addr'
}

job_ethtool() {
  inside /usr/sbin/ethtool --show-features lo | grep 'loopback: on'
}

job_fdisk() {
  head -c 4M /dev/zero | provide /tmp/disk
  printf 'label: gpt\n,1M\n' | inside /usr/sbin/sfdisk /tmp/disk
  inside /usr/sbin/fdisk --list /tmp/disk | grep 'Linux filesystem'
}

job_isc-dhcp-server() {
  ip link add near type veth peer far
  ip address add 10.0.0.1/24 dev near
  ip link set near up
  echo 'subnet 10.0.0.0 netmask 255.255.255.0 { range 10.0.0.10 10.0.0.20; }' | provide /tmp/dhcpd.conf
  # Its init script makes this file, and a volume would have it.
  provide /var/lib/dhcp/dhcpd.leases </dev/null
  inside /usr/sbin/dhcpd -f -cf /tmp/dhcpd.conf near &
  wait_for 20 sh -c "ss -uln | grep :67"
}

job_jo() {
  inside /usr/bin/jo word=hello | grep -x '{"word":"hello"}'
}

job_less() {
  echo hello | provide /tmp/page
  printf '%s\n' '#!/bin/sh' "exec env -i TERM=xterm $(command -v chroot) $scratch/root /usr/bin/less -F /tmp/page" >"$scratch/less"
  timeout 20 script --quiet --command "sh $scratch/less" /dev/null </dev/null | tee "$scratch/shown" | grep hello
  ! grep 'not fully functional' "$scratch/shown"
}

job_make() {
  printf 'copy: page\n\tcp page copy\n' | provide /tmp/Makefile
  echo hello | provide /tmp/page
  inside /usr/bin/make -C /tmp
  grep -x hello "$scratch/root/tmp/copy"
}

job_mtr-tiny() {
  inside /usr/bin/mtr --report --report-cycles 1 --no-dns 127.0.0.1 | grep '127.0.0.1 *0.0%'
}

job_nats-server() {
  serve nats-server /usr/sbin/nats-server -c /etc/nats-server.conf
  listens 4222
  sleep 1 | client socat - tcp:127.0.0.1:4222 | grep ^INFO
}

# Without the capability it cannot touch this machine's clock, and `disable ntp` keeps it from trying.
job_ntpsec() {
  printf '%s\n' 'disable ntp' 'disable kernel' 'restrict 127.0.0.1' | provide /tmp/ntp.conf
  setpriv --bounding-set -sys_time "$(command -v chroot)" "$scratch/root" /usr/sbin/ntpd -n -c /tmp/ntp.conf &
  wait_for 20 sh -c "chroot $stage ntpq -c rv 127.0.0.1 | grep version="
}

job_pandoc() {
  echo '# hello' | inside /usr/bin/pandoc --standalone --metadata title=a | grep '<h1.*hello'
}

job_prometheus-node-exporter() {
  serve prometheus-node-exporter /usr/bin/prometheus-node-exporter --collector.disable-defaults --collector.loadavg
  wait_for 30 sh -c "chroot $stage curl --silent http://127.0.0.1:9100/metrics | grep ^node_load1"
}

job_ripgrep() {
  echo hello | provide /tmp/deep/page
  inside /usr/bin/rg --pcre2 'hel+o' /tmp | grep deep/page
}

job_unzip() {
  echo hello | provide /tmp/page
  (cd "$scratch/root/tmp" && python3 -m zipfile --create page.zip page)
  inside /usr/bin/unzip -p /tmp/page.zip | grep -x hello
}

job_uwsgi-core() {
  echo hello | provide /tmp/page
  inside /usr/bin/uwsgi --http-socket 127.0.0.1:8080 --check-static /tmp --plugin notfound &
  wait_for 20 client curl --fail http://127.0.0.1:8080/page
}

# Its unit makes this directory with mkdir. The control gets that, and an export does not.
job_vsftpd() {
  [[ $layer != "$stage" ]] || mkdir -p "$scratch/root/run/vsftpd/empty"
  serve vsftpd /usr/sbin/vsftpd /etc/vsftpd.conf
  listens 21
  sleep 1 | client socat - tcp:127.0.0.1:21 | grep ^220
}

job_xsltproc() {
  echo '<transform version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform"/>' | provide /tmp/a.xsl
  echo '<a>hello</a>' | inside /usr/bin/xsltproc /tmp/a.xsl - | grep hello
}
