# Commands, flags and downloaded models come from the program itself, so this file never falls behind.

_ridge() {
  local ridge=$1 word=$2 previous=$3 words
  # Bash breaks owner/repo:quant at the colon, and replaces only what follows it.
  local typed=${COMP_LINE:0:COMP_POINT}
  typed=${typed##* }
  if [ "$COMP_CWORD" = 1 ]; then
    words=$("$ridge" --help | sed -n 's/^  \([a-z][a-z]*\).*/\1/p')
  elif [[ $word == -* ]]; then
    words=$("$ridge" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -E '^ {2,11}-' | cut -c1-34 | grep -oE -- '--[a-z0-9-]+')
  elif [ "$previous" = --device ]; then
    words=$'auto\ncpu\nvulkan\nhip'
  elif [[ $previous != -* || $previous == --mtp ]]; then
    words=$("$ridge" list 2>/dev/null | cut -d' ' -f1)
  fi
  COMPREPLY=()
  local each
  while IFS= read -r each; do
    if [[ -n $each && $each == "$typed"* ]]; then COMPREPLY+=("${each:${#typed}-${#word}}"); fi
  done <<<"${words-}"
}

complete -o default -F _ridge ridge
