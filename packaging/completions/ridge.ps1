# Commands, flags and downloaded models come from the program itself, so this file never falls behind.

Register-ArgumentCompleter -Native -CommandName ridge, ridge.exe -ScriptBlock {
    param($typed, $line, $cursor)
    $ErrorActionPreference = 'SilentlyContinue'
    $before = @($line.CommandElements | Where-Object { $_.Extent.EndOffset -lt $cursor })
    $ridge, $command, $previous = $before[0].Value, $before[1].Value, $before[-1].Extent.Text
    $words = if ($before.Count -eq 1) {
        & $ridge --help | ForEach-Object { if ($_ -cmatch '^  ([a-z]+) ') { $Matches[1] } }
    } elseif ($typed.StartsWith('-')) {
        & $ridge $command --help 2>$null | ForEach-Object { if ($_ -match '^ {2,11}-') { ($_ + ' ' * 34).Substring(0, 34) } } |
            Select-String -AllMatches '--[a-z0-9-]+' | ForEach-Object { $_.Matches.Value }
    } elseif ($previous -eq '--device') {
        'auto', 'cpu', 'vulkan', 'hip'
    } elseif (-not $previous.StartsWith('-') -or $previous -eq '--mtp') {
        (& $ridge list --json 2>$null | Out-String | ConvertFrom-Json) | ForEach-Object { $_.name }
    }
    # Where nothing matches, PowerShell offers files.
    $words | Where-Object { $_ -and $_.StartsWith($typed.Trim("'`""), 'OrdinalIgnoreCase') } | ForEach-Object {
        $quoted = "'" + [Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($_) + "'"
        $text = if ($_ -cmatch '^[A-Za-z0-9_./:-]+$') { $_ } else { $quoted }
        [Management.Automation.CompletionResult]::new($text, $_, 'ParameterValue', $_)
    }
}
