#compdef modfs

_modfs() {
    local line kind value files
    local -a whole open
    line="${words[1,CURRENT-1]} $QIPREFIX$IPREFIX$PREFIX"
    while IFS=$'\t' read -r kind value; do
        case $kind in
            local) files=yes ;;
            open) open+=("$value") ;;
            whole) whole+=("$value") ;;
        esac
    done < <(COMP_LINE=$line _MODFS_COMPLETE=zsh command modfs 2>/dev/null </dev/null)

    if [[ $PREFIX == -*=* ]]; then compset -P 1 '*='; fi
    if [[ -n $files ]]; then
        _files
        return
    fi
    # List a URI by its last name, as for files.
    if [[ $PREFIX == *://*/* ]]; then
        compset -P '*/'
        whole=("${(@)whole##*/}")
        open=("${(@)^${(@)${(@)open%/}##*/}}/")
        open=("${(@)open:#/}")
    fi
    compadd -S '' -a open
    compadd -a whole
    (( compstate[nmatches] ))
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    _modfs "$@"
else
    compdef _modfs modfs
fi
