#!/bin/sh
# Playwright starts this in place of Chromium, since it cannot change the user itself. sandbox.py sets the variables.
set -e
cd /
# Only root can enter the profile that Playwright makes. Chromium takes the last one that is named.
set -- "$@" --user-data-dir="$HOME"
set -- setpriv --reuid "$BROWSER_UID" --regid "$BROWSER_GID" --clear-groups --inh-caps=-all "$BROWSER_PROGRAM" "$@"
if [ -d "$BROWSER_HIDES" ]; then
    # The empty folder is seen only by the browser, and goes with it.
    exec unshare --mount sh -c 'mount -n -t tmpfs -o ro,mode=000 hidden "$BROWSER_HIDES" && exec "$@"' sh "$@"
fi
exec "$@"
