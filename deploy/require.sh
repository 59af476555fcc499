# Sourced. Stops before anything is done if a program is missing.
require() {
  local program missing=()
  for program in "$@"; do
    command -v "$program" >/dev/null || missing+=("$program")
  done
  if ((${#missing[@]})); then
    echo "This needs ${missing[*]} on PATH." >&2
    exit 1
  fi
}
