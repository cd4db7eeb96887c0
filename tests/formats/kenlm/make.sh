#!/usr/bin/env bash
# Makes the binary files here with KenLM 0.3.0's build_binary, compiled with -DKENLM_MAX_ORDER=10.
#
# The ARPA files hold random n-grams and numbers. gaps.arpa lacks many suffixes, as a file that
# SRILM pruned does, and lists some words twice. bigrams.arpa has no <unk>. There are more bins
# than values, so quantising rounds nothing.
set -euo pipefail
cd "$(dirname "$0")"

for name in gaps bigrams order8; do
  build_binary -p 3.3 probing $name.arpa $name.probing
  build_binary -q 8 -b 7 -a 22 trie $name.arpa $name.smallest
done
build_binary trie gaps.arpa gaps.trie
build_binary -q 8 trie gaps.arpa gaps.quantised
build_binary -a 1 trie gaps.arpa gaps.compressed
build_binary -v trie bigrams.arpa no-vocabulary.trie

# Rest costs come from models of the lower orders.
lower=$(mktemp -d)
for k in 1 2 3; do
  sed -e "/^ngram [$((k + 1))-9]/d" -e "/^\\\\$((k + 1))-grams/,\$c\\\\\\end\\\\" gaps.arpa |
    awk -F '\t' -v k=$k 'split($2, words, " ") == k { $0 = $1 FS $2 } 1' > "$lower/$k.arpa"
done
build_binary -p 3.3 -r "$lower/1.arpa $lower/2.arpa $lower/3.arpa" probing gaps.arpa gaps.rest
rm -r "$lower"
