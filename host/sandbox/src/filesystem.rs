//! `wasi:filesystem` over a guest's [`Tree`], read-only and in memory.
//!
//! No path of the host is involved, so there is none that a guest could escape to.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use bytes::Bytes;
use wasmtime::component::{HasData, Linker, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::{
    self, Advice, Descriptor, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry,
    DirectoryEntryStream, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::bindings::sync::io::streams::{self, InputStream, OutputStream};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::p2::{FsError, FsResult};

use crate::guest::State;
use crate::tree::{Tree, resolve};

pub(crate) fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    fn view(state: &mut State) -> Filesystem<'_> {
        Filesystem { tree: Tree(&state.blueprint), resources: &mut state.wasi.resources }
    }
    types::add_to_linker::<State, Filesystem<'static>>(linker, view)?;
    preopens::add_to_linker::<State, Filesystem<'static>>(linker, view)
}

struct Filesystem<'a> {
    tree: Tree<'a>,
    resources: &'a mut ResourceTable,
}

impl HasData for Filesystem<'static> {
    type Data<'a> = Filesystem<'a>;
}

/// What the handle of a descriptor stands for. The root's path is empty.
struct Opened {
    path: String,
}

/// What the handle of a directory's stream stands for.
struct Listing {
    folder: String,
    previous: String,
}

type Fd = Resource<Descriptor>;

/// The bindings name the types of Wasmtime's own filesystem, while the table holds ours.
fn retype<A: 'static, B: 'static>(handle: &Resource<A>) -> Resource<B> {
    Resource::new_own(handle.rep())
}

impl Filesystem<'_> {
    fn path(&self, fd: &Fd) -> FsResult<&str> {
        Ok(&self.resources.get::<Opened>(&retype(fd))?.path)
    }

    fn resolve(&self, fd: &Fd, relative: &str) -> FsResult<String> {
        Ok(resolve(self.path(fd)?, relative))
    }

    fn describe(&self, path: &str) -> FsResult<DescriptorStat> {
        let (type_, size) = match self.tree.file(path) {
            Some(file) => (DescriptorType::RegularFile, file.length),
            None if self.tree.is_folder(path) => (DescriptorType::Directory, 0),
            None => return Err(ErrorCode::NoEntry.into()),
        };
        Ok(DescriptorStat {
            type_,
            link_count: 1,
            size,
            data_access_timestamp: None,
            data_modification_timestamp: None,
            status_change_timestamp: None,
        })
    }

    fn content_from(&self, fd: &Fd, offset: u64) -> FsResult<Bytes> {
        let file = self.tree.file(self.path(fd)?).ok_or(ErrorCode::IsDirectory)?;
        let content = file.content().ok_or(ErrorCode::Io)?;
        Ok(content.slice(content.len().min(offset as usize)..))
    }
}

fn identity(path: &str) -> MetadataHashValue {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(path);
    MetadataHashValue { lower: hash, upper: 0 }
}

impl preopens::Host for Filesystem<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        let root = self.resources.push(Opened { path: String::new() })?;
        Ok(vec![(retype(&root), "/".into())])
    }
}

impl types::Host for Filesystem<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<types::ErrorCode> {
        Ok(error.downcast()?.into())
    }

    fn filesystem_error_code(
        &mut self,
        _: Resource<streams::Error>,
    ) -> wasmtime::Result<Option<types::ErrorCode>> {
        Ok(None)
    }
}

/// Defines methods that would change something, and refuse.
macro_rules! read_only {
    ($($method:ident($($parameter:ty),*) -> $result:ty;)*) => {
        $(fn $method(&mut self, _: Fd, $(_: $parameter),*) -> FsResult<$result> {
            Err(ErrorCode::ReadOnly.into())
        })*
    };
}

impl types::HostDescriptor for Filesystem<'_> {
    read_only! {
        append_via_stream() -> Resource<OutputStream>;
        create_directory_at(String) -> ();
        link_at(PathFlags, String, Fd, String) -> ();
        remove_directory_at(String) -> ();
        rename_at(String, Fd, String) -> ();
        set_size(u64) -> ();
        set_times(NewTimestamp, NewTimestamp) -> ();
        set_times_at(PathFlags, String, NewTimestamp, NewTimestamp) -> ();
        symlink_at(String, String) -> ();
        sync() -> ();
        sync_data() -> ();
        unlink_file_at(String) -> ();
        write(Vec<u8>, u64) -> u64;
        write_via_stream(u64) -> Resource<OutputStream>;
    }

    fn open_at(
        &mut self,
        fd: Fd,
        _: PathFlags,
        path: String,
        how: OpenFlags,
        access: DescriptorFlags,
    ) -> FsResult<Fd> {
        if how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE)
            || access.contains(DescriptorFlags::WRITE)
        {
            return Err(ErrorCode::ReadOnly.into());
        }
        let path = self.resolve(&fd, &path)?;
        let is_file = self.describe(&path)?.type_ == DescriptorType::RegularFile;
        if is_file && how.contains(OpenFlags::DIRECTORY) {
            return Err(ErrorCode::NotDirectory.into());
        }
        Ok(retype(&self.resources.push(Opened { path })?))
    }

    fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let rest = self.content_from(&fd, offset)?;
        Ok((rest[..rest.len().min(length as usize)].to_vec(), rest.len() as u64 <= length))
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<InputStream>> {
        let stream: InputStream = Box::new(MemoryInputPipe::new(self.content_from(&fd, offset)?));
        Ok(self.resources.push(stream)?)
    }

    fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let listing = Listing { folder: self.path(&fd)?.into(), previous: String::new() };
        Ok(retype(&self.resources.push(listing)?))
    }

    fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.describe(self.path(&fd)?)
    }

    fn stat_at(&mut self, fd: Fd, _: PathFlags, path: String) -> FsResult<DescriptorStat> {
        self.describe(&self.resolve(&fd, &path)?)
    }

    fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(self.stat(fd)?.type_)
    }

    fn get_flags(&mut self, _: Fd) -> FsResult<DescriptorFlags> {
        Ok(DescriptorFlags::READ)
    }

    fn advise(&mut self, _: Fd, _: u64, _: u64, _: Advice) -> FsResult<()> {
        Ok(())
    }

    fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        self.describe(&self.resolve(&fd, &path)?)?;
        Err(ErrorCode::Invalid.into())
    }

    fn is_same_object(&mut self, a: Fd, b: Fd) -> wasmtime::Result<bool> {
        Ok(self.path(&a)? == self.path(&b)?)
    }

    fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        Ok(identity(self.path(&fd)?))
    }

    fn metadata_hash_at(
        &mut self,
        fd: Fd,
        _: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        let path = self.resolve(&fd, &path)?;
        self.describe(&path).map(|_| identity(&path))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.resources.delete::<Opened>(retype(&fd))?;
        Ok(())
    }
}

impl types::HostDirectoryEntryStream for Filesystem<'_> {
    fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let Listing { folder, previous } = self.resources.get_mut(&retype(&stream))?;
        let Some(entry) = self.tree.entry_after(folder, previous) else { return Ok(None) };
        entry.clone_into(previous);
        Ok(Some(match entry.strip_suffix('/') {
            Some(name) => DirectoryEntry { type_: DescriptorType::Directory, name: name.into() },
            None => DirectoryEntry { type_: DescriptorType::RegularFile, name: entry.into() },
        }))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.resources.delete::<Listing>(retype(&stream))?;
        Ok(())
    }
}
