#!/bin/sh
# Makes a repository in an empty folder, packs it, and prints what is in it.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null
export GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@example.org GIT_AUTHOR_DATE='@1000000000 +0000'
export GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@example.org
export GIT_COMMITTER_DATE="$GIT_AUTHOR_DATE"

git init -q -b main .
for step in 1 2 3 4 5; do
    seq "$step" "${step}0000" >numbers
    git add numbers
    git commit -qm "Step $step"
done
git -c pack.threads=2 gc -q --aggressive --prune=now
git fsck --strict
git count-objects -v | grep -E '^(count|in-pack|packs):'
git log --format=%H
git show HEAD~2:numbers | cksum
