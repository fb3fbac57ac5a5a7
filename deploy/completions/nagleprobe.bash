# Bash completion for nagleprobe. It works with or without the bash-completion package.
# shellcheck shell=bash

_nagleprobe_options() {
	local kernel='--backend --btf' output='-o --output' stack='--stack --no-stack'
	local verdict='--explain -q --quiet --json --fail-on-stall --baseline --save-baseline --html'
	local live="-p --pid --comm --cgroup --netns --port --peer --min -d --duration --buffer"
	live+=" --max-sockets $kernel"

	case $1 in
	demo | doctor) echo "$kernel" ;;
	report) echo "--min --comm --port --peer --stalls --stack $verdict $output" ;;
	serve) echo "$live --detail --linger --listen --max-series --expire --label-peer $output" ;;
	try) echo "$live $stack --keep --json $output" ;;
	fix) echo "$live $stack --dry-run --add --role --in --list --undo --restore --json $output" ;;
	top) echo "$live --explain $stack" ;;
	*) echo "$live $stack $verdict $output" ;;
	esac
	echo -h --help -V --version
}

_nagleprobe_offer() {
	mapfile -t COMPREPLY < <(compgen "$@")
}

_nagleprobe_offer_paths() {
	compopt -o filenames
	_nagleprobe_offer "$@"
}

# Process names are untrusted, so they stay out of `compgen -W`, which would expand them.
_nagleprobe_offer_names() {
	local file name

	for file in /proc/[0-9]*/comm; do
		read -r name <"$file" && [[ $name == "$1"* && $name != *[^[:alnum:]_./:-]* ]] &&
			COMPREPLY+=("$name")
	done 2>/dev/null
}

_nagleprobe_offer_pids() {
	local pids=(/proc/[0-9]*) last=${1##*,}

	_nagleprobe_offer -P "${1%"$last"}" -W "${pids[*]#/proc/}" -- "$last"
}

# Fails if the option takes no value.
_nagleprobe_offer_value() {
	case $1 in
	--backend) _nagleprobe_offer -W 'auto fentry kprobe tracepoint' -- "$2" ;;
	--detail) _nagleprobe_offer -W 'auto always' -- "$2" ;;
	--role) _nagleprobe_offer -W 'client server' -- "$2" ;;
	--in) _nagleprobe_offer -W host -- "$2" ;;
	--undo) _nagleprobe_offer -W all -- "$2" ;;
	-p | --pid) _nagleprobe_offer_pids "$2" && _nagleprobe_offer_names "$2" ;;
	--comm) _nagleprobe_offer_names "$2" ;;
	--cgroup) _nagleprobe_offer_paths -d -- "${2:-/sys/fs/cgroup/}" ;;
	--netns) _nagleprobe_offer_paths -f -- "${2:-/run/netns/}" ;;
	-o | --output | --html | --btf | --baseline | --save-baseline) _nagleprobe_offer_paths -f -- "$2" ;;
	--port | --peer | --min | -d | --duration | --buffer | --max-* | --listen | --linger | --expire) ;;
	*) return 1 ;;
	esac
	return 0
}

# The words from this position on are another program's.
_nagleprobe_offer_command() {
	if declare -F _command_offset >/dev/null; then
		_command_offset "$1"
	elif ((COMP_CWORD == $1)); then
		_nagleprobe_offer_paths -c -- "${COMP_WORDS[COMP_CWORD]}"
	else
		_nagleprobe_offer_paths -f -- "${COMP_WORDS[COMP_CWORD]}"
	fi
}

_nagleprobe() {
	local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
	local command=${COMP_WORDS[1]} i

	COMPREPLY=()
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- && $command != report ]]; then
			_nagleprobe_offer_command $((i + 1))
			return
		fi
	done
	# Readline makes a word of the "=" in --option=value.
	[[ $word != = ]] || word=
	[[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}

	_nagleprobe_offer_value "$before" "$word" && return
	if [[ $word != -* ]] && ((COMP_CWORD == 1)); then
		_nagleprobe_offer -W 'try fix top serve report doctor demo' -- "$word"
	elif [[ $word != -* && $command == report ]]; then
		_nagleprobe_offer_paths -f -- "$word"
	else
		_nagleprobe_offer -W "$(_nagleprobe_options "$command")" -- "$word"
	fi
}

complete -F _nagleprobe nagleprobe
