# shellcheck shell=bash
# Completion for tracewire, tracewired and tracewire-probes. It reads the program's own --help, so
# it offers what the installed version has. It needs the bash-completion package.

# The subcommands or actions in a help text.
_tracewire_actions() {
  sed -En '/^(Subcommands|Actions):$/,/^$/s/^  ([a-z-]+) .*/\1/p' <<<"$1"
}

_tracewire_flags() {
  sed -En 's/^ {2,6}(-., )?(--[a-z-]+).*/\2/p' <<<"$1"
}

# A flag's value in a help text, and what follows: "FILE  Write here". Nothing if it takes none.
_tracewire_value_of() {
  [[ $2 =~ ^--?[A-Za-z][a-z-]*$ ]] || return 0
  sed -En "s/^ {2,6}($2, --[a-z-]+|(-., )?$2) ([^ ].*)/\3/p" <<<"$1"
}

_tracewire_offer() {
  mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

_tracewire_complete_value() {
  local name text
  read -r name text <<<"$1"
  case $name in
    [[:lower:]]*'|'*) _tracewire_offer "${name//|/ }" ;;
    FORMAT | ROLE) _tracewire_offer "$(sed -E 's/,| or | \(.*\)/ /g' <<<"$text")" ;; # "a, b or c"
    FILE | PATH | TRACE) _filedir ;;
    *DIR | FOLDER) _filedir -d ;;
    PID) _pids ;;
    GROUP) _tracewire_offer "$(compgen -g)" ;;
  esac
}

# Completes the command that starts after the first "--". Bash's own words are needed for that.
_tracewire_complete_command() {
  local i=1
  while [[ ${COMP_WORDS[i]} != -- ]]; do ((i++)); done
  _command_offset $((i + 1))
}

_tracewire() {
  # shellcheck disable=SC2034 # _init_completion sets them all
  local cur prev words cword split
  _init_completion -s -n : || return

  local command=("${words[0]/#\~/$HOME}") help i
  help=$("${command[@]}" --help 2>/dev/null) || return
  for ((i = 1; i < cword; i++)); do
    if [[ ${words[i]} == -- ]]; then
      _tracewire_complete_command
      return
    elif [[ $(_tracewire_value_of "$help" "${words[i]}") ]]; then
      ((i++))
    elif _tracewire_actions "$help" | grep -qxF -- "${words[i]}"; then
      command+=("${words[i]}")
      help=$("${command[@]}" --help 2>/dev/null) || return
    fi
  done

  local value actions first_operand='^Usage:( [a-z-]+)+( \[FLAG...\])? \(?([A-Z_]+)'
  value=$(_tracewire_value_of "$help" "$prev")
  actions=$(_tracewire_actions "$help")
  if [[ $value ]]; then
    _tracewire_complete_value "$value"
  elif [[ $cur == -* ]]; then
    _tracewire_offer "$(_tracewire_flags "$help")"
  elif [[ $actions ]]; then
    _tracewire_offer "$actions"
  elif [[ $help =~ $first_operand ]]; then
    _tracewire_complete_value "${BASH_REMATCH[3]}"
  fi
}

complete -F _tracewire tracewire tracewired tracewire-probes
