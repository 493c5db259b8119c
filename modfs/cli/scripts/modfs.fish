function __modfs_complete
    set -l line (commandline --current-process --cut-at-cursor | string collect)
    for answer in (env COMP_LINE="$line" _MODFS_COMPLETE=fish modfs 2>/dev/null </dev/null)
        set -l fields (string split --max 1 \t -- $answer)
        if test $fields[1] = local
            __fish_complete_path (commandline --current-token --cut-at-cursor)
        else
            printf '%s\n' $fields[2]
        end
    end
end

complete --command modfs --no-files --arguments '(__modfs_complete)'
