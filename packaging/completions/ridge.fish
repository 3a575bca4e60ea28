# Commands, flags and downloaded models come from the program itself, so this file never falls behind.

function __ridge_words
    set -l words (commandline -opc)
    if test (count $words) = 1
        $words[1] --help | string replace -rf '^  ([a-z]+) +' '$1'\t
    else if string match -q -- '-*' (commandline -ct)
        $words[1] $words[2] --help 2>/dev/null | string replace -rf '^ +(?:-\w, +)?(--[a-z0-9-]+).*?(?:  +(.*))?$' '$1'\t'$2'
    else if test $words[-1] = --device
        printf '%s\n' auto cpu vulkan hip
    else
        $words[1] list 2>/dev/null | string replace -r ' +' \t
    end
end

complete -c ridge -a '(__ridge_words)'
complete -c ridge -n 'test (count (commandline -opc)) = 1' -f
