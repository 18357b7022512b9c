#!/bin/sh
# Make sure that the browser tests find a Chromium. The argument is Playwright's command.
set -eu

for name in chromium chromium-browser google-chrome; do
    if command -v "$name" >/dev/null; then
        exit 0
    fi
done

# Debian's package brings the system libraries that a bare container lacks.
if [ "$(id -u)" = 0 ] && grep -qsx 'ID=debian' /etc/os-release; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium >/dev/null
elif [ "$(id -u)" = 0 ]; then
    "$1" install --with-deps chromium
else
    "$1" install chromium
fi
