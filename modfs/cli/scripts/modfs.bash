_modfs() {
    local kind value
    COMPREPLY=()
    while IFS=$'\t' read -r kind value; do
        case $kind in
            local) compopt -o default 2>/dev/null ;;
            open) COMPREPLY+=("$value"); compopt -o nospace 2>/dev/null ;;
            whole) COMPREPLY+=("$value") ;;
        esac
        # List a URI by its last name, as for files. modfs has done the quoting.
        if [[ $value == */* ]]; then compopt -o filenames -o noquote 2>/dev/null; fi
    done < <(COMP_LINE=${COMP_LINE:0:COMP_POINT} COMP_WORD=$2 _MODFS_COMPLETE=bash \
        command modfs 2>/dev/null </dev/null)
}

# The bash that macOS ships has no compopt.
if type compopt &>/dev/null; then
    complete -F _modfs modfs
else
    complete -o default -F _modfs modfs
fi
